#include "jink_conversion.h"

#include <math.h>

#include "jink_config.h"
#include "jink_policy.h"
#include "platform_defaults.h"

#ifndef CONFIG_ENABLE_THRUST_BAT_COMPENSATED
#error "The policy commands forces, so the firmware needs CONFIG_ENABLE_THRUST_BAT_COMPENSATED."
#endif

#define MAX_HEADING_RATE_RAD_S (90.0f * JINK_RAD_PER_DEG)
#define QUATERNION_TOLERANCE 0.1f /* of the squared norm */
#define THRUST_TOLERANCE 0.1f     /* relative */
/* The firmware truncates a force to 16 bits, and idles the motor if the result is under THRUST_MIN. */
#define MIN_NORMALIZED_FORCE (THRUST_MIN / THRUST_MAX + 2.0f / 65535.0f)

static float clamp_value(float value, float low, float high)
{
    return value < low ? low : value > high ? high : value;
}

static float compute_heading(const quaternion_t *q)
{
    return atan2f(2.0f * (q->w * q->z + q->x * q->y), 1.0f - 2.0f * (q->y * q->y + q->z * q->z));
}

/* Return the heading that the setpoint commands, or default_rad if it commands a rate or nothing. */
static float read_commanded_heading(const setpoint_t *setpoint, float default_rad)
{
    if (setpoint->mode.yaw == modeAbs) return JINK_RAD_PER_DEG * setpoint->attitude.yaw;
    if (setpoint->mode.yaw == modeDisable && setpoint->mode.quat == modeAbs) {
        return compute_heading(&setpoint->attitudeQuaternion);
    }
    return default_rad;
}

static float read_commanded_heading_rate(const setpoint_t *setpoint)
{
    return setpoint->mode.yaw == modeVelocity ? JINK_RAD_PER_DEG * setpoint->attitudeRate.yaw : 0.0f;
}

float jink_compute_norm(const float vector[3])
{
    return sqrtf(vector[0] * vector[0] + vector[1] * vector[1] + vector[2] * vector[2]);
}

float jink_wrap_angle(float angle_rad)
{
    return remainderf(angle_rad, JINK_TAU);
}

void jink_read_motion(jink_motion *motion, const setpoint_t *setpoint, const sensorData_t *sensors,
                      const state_t *state)
{
    /* The Euler angles in state are not used: their pitch is inverted, and they are singular in a flip. */
    const quaternion_t *q = &state->attitudeQuaternion;
    const point_t *position = &state->position;
    const velocity_t *velocity = &state->velocity;
    *motion = (jink_motion){
        .position_m = {position->x, position->y, position->z},
        .position_error_m = {position->x - setpoint->position.x, position->y - setpoint->position.y,
                             position->z - setpoint->position.z},
        .velocity_m_s = {velocity->x, velocity->y, velocity->z},
        .velocity_error_m_s = {velocity->x - setpoint->velocity.x, velocity->y - setpoint->velocity.y,
                               velocity->z - setpoint->velocity.z},
        .attitude_wxyz = {q->w, q->x, q->y, q->z},
        .body_rates_rad_s = {JINK_RAD_PER_DEG * sensors->gyro.x, JINK_RAD_PER_DEG * sensors->gyro.y,
                             JINK_RAD_PER_DEG * sensors->gyro.z},
        .tilt_cos = 1.0f - 2.0f * (q->x * q->x + q->y * q->y),
        .heading_rad = compute_heading(q),
    };
    /* The sum is not finite if any term is not. */
    const float sum = jink_compute_norm(motion->position_error_m) + jink_compute_norm(motion->velocity_error_m_s) +
                      jink_compute_norm(motion->body_rates_rad_s) + read_commanded_heading(setpoint, 0.0f) +
                      read_commanded_heading_rate(setpoint);
    const float squared_norm = q->w * q->w + q->x * q->x + q->y * q->y + q->z * q->z;
    motion->is_valid = isfinite(sum) && fabsf(squared_norm - 1.0f) < QUATERNION_TOLERANCE;
}

float jink_advance_heading(float heading_rad, const setpoint_t *setpoint, float dt_s)
{
    const float max_change_rad = MAX_HEADING_RATE_RAD_S * dt_s;
    const float change_rad = jink_wrap_angle(read_commanded_heading(setpoint, heading_rad) - heading_rad) +
                             read_commanded_heading_rate(setpoint) * dt_s;
    return jink_wrap_angle(heading_rad + clamp_value(change_rad, -max_change_rad, max_change_rad));
}

/* Write scale times vector, rotated about z by minus the angle whose cosine and sine are given. */
static void write_rotated_vector(float *result, const float *vector, float scale, float cosine, float sine)
{
    result[0] = scale * (cosine * vector[0] + sine * vector[1]);
    result[1] = scale * (cosine * vector[1] - sine * vector[0]);
    result[2] = scale * vector[2];
}

void jink_write_observation(float *observation, const jink_motion *motion, float heading_rad,
                            float max_position_error_m, float remaining_angle_rad)
{
    const float half_cosine = cosf(0.5f * heading_rad);
    const float half_sine = sinf(0.5f * heading_rad);
    const float cosine = half_cosine * half_cosine - half_sine * half_sine;
    const float sine = 2.0f * half_sine * half_cosine;
    const float distance_m = jink_compute_norm(motion->position_error_m);
    const float scale = distance_m > max_position_error_m ? max_position_error_m / distance_m : 1.0f;
    write_rotated_vector(&observation[JINK_OBSERVATION_POSITION_M], motion->position_error_m, scale, cosine, sine);
    write_rotated_vector(&observation[JINK_OBSERVATION_VELOCITY_M_S], motion->velocity_error_m_s, 1.0f, cosine, sine);

    /* The product of (half_cosine, 0, 0, -half_sine) and the attitude. */
    const float *wxyz = motion->attitude_wxyz;
    float *attitude_wxyz = &observation[JINK_OBSERVATION_ATTITUDE_WXYZ];
    attitude_wxyz[0] = half_cosine * wxyz[0] + half_sine * wxyz[3];
    attitude_wxyz[1] = half_cosine * wxyz[1] + half_sine * wxyz[2];
    attitude_wxyz[2] = half_cosine * wxyz[2] - half_sine * wxyz[1];
    attitude_wxyz[3] = half_cosine * wxyz[3] - half_sine * wxyz[0];

    for (int axis = 0; axis < 3; axis++) {
        observation[JINK_OBSERVATION_BODY_RATES_RAD_S + axis] = motion->body_rates_rad_s[axis];
    }
    observation[JINK_OBSERVATION_REMAINING_ANGLE_RAD] = remaining_angle_rad;
}

bool jink_is_thrust_compatible(void)
{
    return fabsf(THRUST_MAX / JINK_MAX_ROTOR_THRUST_N - 1.0f) <= THRUST_TOLERANCE;
}

void jink_write_control(control_t *control, const float *action)
{
    /* An action is a speed, and thrust is proportional to its square. The order of the motors is the same. */
    control->controlMode = controlModeForce;
    for (int motor = 0; motor < JINK_POLICY_ACTION_SIZE; motor++) {
        const float speed_fraction = clamp_value(0.5f * action[motor] + 0.5f, 0.0f, 1.0f);
        const float force = speed_fraction * speed_fraction * (JINK_MAX_ROTOR_THRUST_N / THRUST_MAX);
        /* The motor idles under the dead zone of training, and only there. */
        control->normalizedForces[motor] =
            speed_fraction < JINK_DEAD_ZONE ? 0.0f : clamp_value(force, MIN_NORMALIZED_FORCE, 1.0f);
    }
}
