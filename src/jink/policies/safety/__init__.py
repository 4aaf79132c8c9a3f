"""The safety filter, which limits a real car's actions on the robot and in an evaluation.

Its logic is written once, for one vehicle. On a robot the interpreter runs it, with NumPy for the loops of
`traversal`. For a simulated batch, `kernels` compiles the same functions. A point in the plane is the complex
number x + iy.
"""
