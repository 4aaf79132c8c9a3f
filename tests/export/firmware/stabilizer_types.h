/* Test doubles of the firmware's structures, with only the members that the controller uses. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef uint32_t stabilizerStep_t;
typedef struct { float x, y, z; } point_t, velocity_t;
typedef struct { float x, y, z, w; } quaternion_t;
typedef struct { point_t gyro; /* deg/s */ } sensorData_t;
typedef struct { quaternion_t attitudeQuaternion; point_t position; velocity_t velocity; } state_t;

typedef enum { modeDisable, modeAbs, modeVelocity } stab_mode_t;
typedef struct {
    struct { float yaw; } attitude, attitudeRate; /* deg and deg/s */
    quaternion_t attitudeQuaternion;
    point_t position;
    velocity_t velocity;
    struct { stab_mode_t x, y, z, yaw, quat; } mode;
} setpoint_t;

typedef struct {
    float thrust; /* of each motor in the legacy mode, from 0 to 65535 */
    float normalizedForces[4];
    enum { controlModeLegacy, controlModeForce = 2 } controlMode;
} control_t;
