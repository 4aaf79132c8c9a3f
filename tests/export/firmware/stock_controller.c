/* A test double of the PID controller. It has no feedback, but it has the same timing of thrust and resets. */
#include "firmware_api.h"

#define BASE_THRUST 25000.0f /* too little to lift any vehicle */
#define POSITION_LOOP_TICKS 10
#define ATTITUDE_LOOP_TICKS 2

int stock_reset_count;

void controllerPidInit(void)
{
}

bool controllerPidTest(void)
{
    return true;
}

void controllerPid(control_t *control, const setpoint_t *setpoint, const sensorData_t *sensors,
                   const state_t *state, stabilizerStep_t step)
{
    static float thrust;
    (void)sensors;
    (void)state;
    if (step % POSITION_LOOP_TICKS == 0) thrust = BASE_THRUST;
    if (step % ATTITUDE_LOOP_TICKS == 0 && setpoint->mode.z == modeDisable) thrust = 0.0f;
    stock_reset_count += thrust == 0.0f;
    control->controlMode = controlModeLegacy;
    control->thrust = thrust;
}
