/* An out-of-tree controller that flies a jink policy, and otherwise runs the stock PID controller.
 * It has not flown on hardware.
 *
 * Only the stabilizer task runs the code in this file. The parameter task writes the parameters, each in one
 * store, and cannot preempt the stabilizer. Limits are compared so that a NaN parameter fails the check. */
#include <math.h>

#include "app.h"
#include "controller.h"
#include "controller_pid.h"
#include "jink_config.h"
#include "jink_conversion.h"
#include "jink_inference.h"
#include "log.h"
#include "param.h"
#include "pm.h"

#define TICK_S 0.001f
#define INFERENCE_TIMEOUT_MS 20u

/* The policy takes over only within these limits. */
#define ENGAGE_TILT_COS 0.866f /* 30 degrees */
#define ENGAGE_SPEED_ERROR_M_S 1.0f
#define ENGAGE_RATE_RAD_S 3.0f

/* The policy does not run on the ground, where its estimate of the motors' trim would wind up. */
#define TAKEOFF_SETPOINT_HEIGHT_M 0.03f
#define TAKEOFF_SETPOINT_SPEED_M_S 0.1f
#define TOUCHDOWN_HEIGHT_M 0.05f

/* The policy approaches a more distant setpoint as if it were at this distance. */
#define MAX_POSITION_ERROR_M 0.5f
#define MAX_FLIP_POSITION_ERROR_M 1.0f

#define ADAPTATION_MS 1000u /* the policy needs this long to adapt to the vehicle before a flip */

/* A flip starts only after these limits, and the battery's, have held for SETTLING_MS. */
#define SETTLING_MS 500u
#define SETTLED_TILT_COS 0.985f /* 10 degrees */
#define SETTLED_DISTANCE_M 0.15f
#define SETTLED_SPEED_M_S 0.3f
#define SETTLED_RATE_RAD_S 3.0f
#define SETTLED_HEADING_RAD (20.0f * JINK_RAD_PER_DEG)
#define FLIP_CLEARANCE_M 0.5f /* from each face of the flight volume */

#define FLIP_TOLERANCE_RAD (45.0f * JINK_RAD_PER_DEG)
#define FAULT_TILT_COS 0.259f /* 75 degrees, outside a flip */

enum { MODE_STOCK, MODE_POLICY, MODE_FLIP };

enum {
    FAULT_NONE,
    FAULT_INVALID_INPUT,
    FAULT_INVALID_ACTION,
    FAULT_OUTSIDE_VOLUME,
    FAULT_INFERENCE_TIMEOUT,
    FAULT_TILT,
    FAULT_INCOMPLETE_FLIP,
    FAULT_INCOMPATIBLE_THRUST
};

enum {
    REFUSAL_NONE,
    REFUSAL_INACTIVE,
    REFUSAL_TOO_SOON,
    REFUSAL_LOW,
    REFUSAL_NEAR_BOUNDARY,
    REFUSAL_BATTERY,
    REFUSAL_UNSETTLED
};

static struct {
    uint8_t enable;
    uint8_t flip;
    float floor_z_m;
    float min_flip_height_m;
    float min_flip_voltage_v;
    float volume_min_m[3];
    float volume_max_m[3];
} parameters = {
    .min_flip_height_m = JINK_MIN_FLIP_HEIGHT_M,
    .min_flip_voltage_v = 3.5f,
    .volume_min_m = {-1.5f, -1.5f, -0.3f},
    .volume_max_m = {1.5f, 1.5f, 2.2f},
};

static struct {
    uint8_t mode;
    uint8_t fault; /* latched until enable next rises from 0 */
    uint8_t refusal;
    uint8_t flip_count;
    uint8_t latency_ms;
} status;

/* One uninterrupted run of the policy. */
static struct episode {
    bool is_running;
    bool has_action; /* the stock controller flies until the first action arrives */
    bool is_flipping;
    uint32_t time_ms;
    uint32_t observation_time_ms; /* of the action */
    uint32_t flip_age_ms;
    uint32_t settled_ms;
    uint32_t sufficient_voltage_ms;
    float heading_rad;
    float remaining_angle_rad;
    float action[JINK_POLICY_ACTION_SIZE];
} episode;

static uint32_t episode_number;
static bool was_enabled;
static bool is_stock_controller_stale;

static bool is_position_setpoint(const setpoint_t *setpoint)
{
    return setpoint->mode.x == modeAbs && setpoint->mode.y == modeAbs && setpoint->mode.z == modeAbs;
}

static bool is_flight_commanded(const setpoint_t *setpoint)
{
    return setpoint->position.z - parameters.floor_z_m >= TAKEOFF_SETPOINT_HEIGHT_M ||
           setpoint->velocity.z >= TAKEOFF_SETPOINT_SPEED_M_S;
}

static float compute_height(const jink_motion *motion)
{
    return motion->position_m[2] - parameters.floor_z_m;
}

static bool is_inside_volume(const jink_motion *motion, float margin_m)
{
    bool is_inside = true;
    for (int axis = 0; axis < 3; axis++) {
        is_inside = is_inside && motion->position_m[axis] >= parameters.volume_min_m[axis] + margin_m &&
                    motion->position_m[axis] <= parameters.volume_max_m[axis] - margin_m;
    }
    return is_inside;
}

static bool can_engage(const jink_motion *motion)
{
    return motion->tilt_cos > ENGAGE_TILT_COS &&
           jink_compute_norm(motion->velocity_error_m_s) < ENGAGE_SPEED_ERROR_M_S &&
           jink_compute_norm(motion->body_rates_rad_s) < ENGAGE_RATE_RAD_S;
}

static bool is_settled(const jink_motion *motion)
{
    return motion->tilt_cos > SETTLED_TILT_COS && jink_compute_norm(motion->position_error_m) < SETTLED_DISTANCE_M &&
           jink_compute_norm(motion->velocity_m_s) < SETTLED_SPEED_M_S &&
           jink_compute_norm(motion->body_rates_rad_s) < SETTLED_RATE_RAD_S &&
           fabsf(jink_wrap_angle(motion->heading_rad - episode.heading_rad)) < SETTLED_HEADING_RAD;
}

/* Return the fault that prevents the policy from starting or continuing, or FAULT_NONE. */
static uint8_t find_input_fault(const jink_motion *motion, const setpoint_t *setpoint)
{
    if (!jink_is_thrust_compatible()) return FAULT_INCOMPATIBLE_THRUST;
    if (!motion->is_valid) return FAULT_INVALID_INPUT;
    if (is_position_setpoint(setpoint) && !is_inside_volume(motion, 0.0f)) return FAULT_OUTSIDE_VOLUME;
    return FAULT_NONE;
}

static uint8_t find_flip_refusal(const jink_motion *motion)
{
    if (!episode.is_running || !episode.has_action) return REFUSAL_INACTIVE;
    if (episode.time_ms < ADAPTATION_MS || episode.flip_age_ms < JINK_FLIP_INTERVAL_MS) return REFUSAL_TOO_SOON;
    if (!(compute_height(motion) >= parameters.min_flip_height_m)) return REFUSAL_LOW;
    if (!is_inside_volume(motion, FLIP_CLEARANCE_M)) return REFUSAL_NEAR_BOUNDARY;
    if (episode.sufficient_voltage_ms < SETTLING_MS) return REFUSAL_BATTERY;
    if (episode.settled_ms < SETTLING_MS) return REFUSAL_UNSETTLED;
    return REFUSAL_NONE;
}

static void start_or_stop_episode(const jink_motion *motion, const setpoint_t *setpoint)
{
    /* Any other setpoint is the stock controller's: manual flight, a stop, or the supervisor's override. */
    if (!was_enabled || status.fault || !is_position_setpoint(setpoint)) {
        episode.is_running = false;
    } else if (episode.is_running) {
        episode.is_running = is_flight_commanded(setpoint) || compute_height(motion) > TOUCHDOWN_HEIGHT_M;
    } else if (is_flight_commanded(setpoint) && can_engage(motion)) {
        episode_number++;
        episode = (struct episode){
            .is_running = true, .flip_age_ms = JINK_FLIP_INTERVAL_MS, .heading_rad = motion->heading_rad};
    }
}

/* Take the newest action, and return the fault of the inference task, or FAULT_NONE. */
static uint8_t receive_action(void)
{
    jink_response response;
    if (jink_poll_response(&response) && response.episode == episode_number) {
        for (int motor = 0; motor < JINK_POLICY_ACTION_SIZE; motor++) {
            if (!isfinite(response.action[motor])) return FAULT_INVALID_ACTION;
            episode.action[motor] = response.action[motor];
        }
        episode.has_action = true;
        episode.observation_time_ms = response.time_ms;
        status.latency_ms = (uint8_t)(episode.time_ms - response.time_ms);
    }
    const uint32_t action_age_ms = episode.time_ms - episode.observation_time_ms;
    return action_age_ms >= JINK_PERIOD_MS + INFERENCE_TIMEOUT_MS ? FAULT_INFERENCE_TIMEOUT : FAULT_NONE;
}

/* Integrate the remaining angle, and return the fault of the attitude, or FAULT_NONE. */
static uint8_t track_rotation(const jink_motion *motion)
{
    if (episode.flip_age_ms < JINK_FLIP_INTERVAL_MS) episode.flip_age_ms++;
    if (!episode.is_flipping) return motion->tilt_cos < FAULT_TILT_COS ? FAULT_TILT : FAULT_NONE;
    episode.remaining_angle_rad -= motion->body_rates_rad_s[JINK_FLIP_AXIS] * TICK_S;
    if (episode.flip_age_ms < JINK_FLIP_WINDOW_MS) return FAULT_NONE;
    const bool is_complete = fabsf(episode.remaining_angle_rad) < FLIP_TOLERANCE_RAD;
    episode.is_flipping = false;
    episode.remaining_angle_rad = 0.0f;
    return is_complete ? FAULT_NONE : FAULT_INCOMPLETE_FLIP;
}

static void update_episode(const jink_motion *motion, const setpoint_t *setpoint)
{
    status.fault = receive_action();
    if (!status.fault) status.fault = track_rotation(motion);
    episode.is_running = !status.fault;
    if (!episode.is_flipping) episode.heading_rad = jink_advance_heading(episode.heading_rad, setpoint, TICK_S);
    episode.settled_ms = is_settled(motion) ? episode.settled_ms + 1 : 0;
    const bool is_voltage_sufficient = pmGetBatteryVoltage() >= parameters.min_flip_voltage_v;
    episode.sufficient_voltage_ms = is_voltage_sufficient ? episode.sufficient_voltage_ms + 1 : 0;
}

/* Start a flip or refuse it. A refused command is discarded, so that no flip starts unexpectedly later. */
static void handle_flip_command(const jink_motion *motion)
{
    parameters.flip = 0;
    status.refusal = find_flip_refusal(motion);
    if (status.refusal) return;
    status.flip_count++;
    episode.is_flipping = true;
    episode.flip_age_ms = 0;
    episode.remaining_angle_rad = JINK_FLIP_ANGLE_RAD;
}

static void request_action(const jink_motion *motion)
{
    jink_request request = {.episode = episode_number, .time_ms = episode.time_ms};
    const float max_error_m = episode.is_flipping ? MAX_FLIP_POSITION_ERROR_M : MAX_POSITION_ERROR_M;
    jink_write_observation(request.observation, motion, episode.heading_rad, max_error_m, episode.remaining_angle_rad);
    jink_submit_request(&request);
}

/* Return whether the policy commands the motors in this tick. */
static bool update_policy(const setpoint_t *setpoint, const sensorData_t *sensors, const state_t *state,
                          bool *is_input_valid)
{
    jink_motion motion;
    jink_read_motion(&motion, setpoint, sensors, state);
    *is_input_valid = motion.is_valid;
    const bool is_enabled = parameters.enable != 0;
    if (is_enabled && !was_enabled) status.fault = FAULT_NONE;
    was_enabled = is_enabled;
    if (is_enabled && !status.fault) status.fault = find_input_fault(&motion, setpoint);

    start_or_stop_episode(&motion, setpoint);
    if (episode.is_running) update_episode(&motion, setpoint);
    if (parameters.flip) handle_flip_command(&motion);
    if (!episode.is_running) return false;
    if (episode.time_ms % JINK_PERIOD_MS == 0) request_action(&motion);
    episode.time_ms++;
    return episode.has_action;
}

static void run_stock_controller(control_t *control, const setpoint_t *setpoint, const sensorData_t *sensors,
                                 const state_t *state, stabilizerStep_t step)
{
    if (is_stock_controller_stale) {
        /* A setpoint of zero thrust resets the PID's integrators and filters, and its heading, to the present
         * state. Step 0 runs all of its loops at once, so the motors do not wait up to 10 ms for its thrust. */
        static const setpoint_t stop_setpoint;
        step = 0;
        controllerPid(control, &stop_setpoint, sensors, state, step);
    }
    controllerPid(control, setpoint, sensors, state, step);
}

void controllerOutOfTree(control_t *control, const setpoint_t *setpoint, const sensorData_t *sensors,
                         const state_t *state, const stabilizerStep_t step)
{
    bool is_input_valid;
    if (update_policy(setpoint, sensors, state, &is_input_valid)) {
        status.mode = episode.is_flipping ? MODE_FLIP : MODE_POLICY;
        jink_write_control(control, episode.action);
        is_stock_controller_stale = true;
    } else {
        status.mode = MODE_STOCK;
        run_stock_controller(control, setpoint, sensors, state, step);
        /* An invalid input corrupts the PID's integrators, so they are reset again until the input is valid. */
        is_stock_controller_stale = is_stock_controller_stale && !is_input_valid;
    }
}

/* The firmware calls this at startup, and again whenever this controller is selected. */
void controllerOutOfTreeInit(void)
{
    parameters.enable = 0;
    parameters.flip = 0;
    episode.is_running = false;
    controllerPidInit();
    jink_start_inference();
}

bool controllerOutOfTreeTest(void)
{
    return controllerPidTest();
}

/* The app layer requires this function. The priority of its task is too low for inference. */
void appMain(void)
{
}

PARAM_GROUP_START(jink)
PARAM_ADD(PARAM_UINT8, enable, &parameters.enable)
PARAM_ADD(PARAM_UINT8, flip, &parameters.flip)
PARAM_ADD(PARAM_FLOAT, floorZ, &parameters.floor_z_m)
PARAM_ADD(PARAM_FLOAT, minFlipHeight, &parameters.min_flip_height_m)
PARAM_ADD(PARAM_FLOAT, minFlipVoltage, &parameters.min_flip_voltage_v)
PARAM_ADD(PARAM_FLOAT, minX, &parameters.volume_min_m[0])
PARAM_ADD(PARAM_FLOAT, minY, &parameters.volume_min_m[1])
PARAM_ADD(PARAM_FLOAT, minZ, &parameters.volume_min_m[2])
PARAM_ADD(PARAM_FLOAT, maxX, &parameters.volume_max_m[0])
PARAM_ADD(PARAM_FLOAT, maxY, &parameters.volume_max_m[1])
PARAM_ADD(PARAM_FLOAT, maxZ, &parameters.volume_max_m[2])
PARAM_GROUP_STOP(jink)

LOG_GROUP_START(jink)
LOG_ADD(LOG_UINT8, mode, &status.mode)
LOG_ADD(LOG_UINT8, fault, &status.fault)
LOG_ADD(LOG_UINT8, refusal, &status.refusal)
LOG_ADD(LOG_UINT8, flipCount, &status.flip_count)
LOG_ADD(LOG_UINT8, latencyMs, &status.latency_ms)
LOG_ADD(LOG_FLOAT, angleToGo, &episode.remaining_angle_rad)
LOG_GROUP_STOP(jink)
