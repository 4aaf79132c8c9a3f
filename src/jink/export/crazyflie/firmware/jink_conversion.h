/* Converts between the units and conventions of the firmware and those of the policy. */
#ifndef JINK_CONVERSION_H
#define JINK_CONVERSION_H

#include <stdbool.h>

#include "stabilizer_types.h"

#define JINK_TAU 6.2831853f
#define JINK_RAD_PER_DEG (JINK_TAU / 360.0f)

/* The state of the vehicle in SI units. Vectors are in the world frame, except for the body rates. */
typedef struct {
    float position_m[3];
    float position_error_m[3]; /* the position minus the setpoint's */
    float velocity_m_s[3];
    float velocity_error_m_s[3];
    float attitude_wxyz[4];
    float body_rates_rad_s[3];
    float tilt_cos;
    float heading_rad;
    bool is_valid; /* whether every input is finite, and the attitude is a unit quaternion */
} jink_motion;

float jink_compute_norm(const float vector[3]);

/* Return the angle from -pi to pi that is equivalent to angle_rad. */
float jink_wrap_angle(float angle_rad);

void jink_read_motion(jink_motion *motion, const setpoint_t *setpoint, const sensorData_t *sensors,
                      const state_t *state);

/* Return heading_rad, moved for dt_s as the setpoint commands, at a limited rate. */
float jink_advance_heading(float heading_rad, const setpoint_t *setpoint, float dt_s);

/* Write the policy's observation, in the frame whose x axis has the heading heading_rad.
 * The position error is shortened to at most max_position_error_m. */
void jink_write_observation(float *observation, const jink_motion *motion, float heading_rad,
                            float max_position_error_m, float remaining_angle_rad);

/* Return whether this firmware was built for the thrust that the policy was trained with. */
bool jink_is_thrust_compatible(void);

/* Write the motor forces for the policy's action, which must be finite. */
void jink_write_control(control_t *control, const float *action);

#endif
