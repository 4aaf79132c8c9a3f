/* A policy that records its calls, and returns the action that the test sets. */
#include <assert.h>
#include <string.h>

#include "jink_policy.h"

extern int is_task_running;

float probe_observation[JINK_POLICY_OBSERVATION_SIZE];
float probe_action[JINK_POLICY_ACTION_SIZE];
int probe_reset_count;
int probe_step_count;

void jink_policy_reset(jink_policy_state *state)
{
    (void)state;
    probe_reset_count++;
}

void jink_policy_step(jink_policy_state *state, const float *observation, float *action)
{
    (void)state;
    assert(is_task_running);
    probe_step_count++;
    memcpy(probe_observation, observation, sizeof probe_observation);
    memcpy(action, probe_action, sizeof probe_action);
}
