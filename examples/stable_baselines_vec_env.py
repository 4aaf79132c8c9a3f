"""Train with Stable-Baselines3, then evaluate and replay in jink. It needs `pip install -e '.[sb3]'`."""

from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import VecNormalize

import jink

env = VecNormalize(jink.make_sb3_env("drive", 128), gamma=0.95)
model = PPO("MlpPolicy", env, n_steps=32, batch_size=512, n_epochs=4, learning_rate=2e-3, gamma=0.95, seed=0)
model.learn(300_000)


def predict_actions(observations):
    return model.predict(env.normalize_obs(observations), deterministic=True)[0]


policy = jink.wrap_policy(predict_actions, "drive", name="sb3")
evaluation = jink.evaluate(policy, 200)
print(evaluation)
jink.replay(policy, "sb3.html")
