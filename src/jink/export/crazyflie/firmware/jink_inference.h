/* Runs the policy in a task of its own. The stabilizer task calls these functions, and none of them blocks. */
#ifndef JINK_INFERENCE_H
#define JINK_INFERENCE_H

#include <stdbool.h>
#include <stdint.h>

#include "jink_policy.h"

typedef struct {
    uint32_t episode; /* the policy is reset whenever this changes; the first episode is 1 */
    uint32_t time_ms;
    float observation[JINK_POLICY_OBSERVATION_SIZE];
} jink_request;

typedef struct {
    uint32_t episode; /* of the request */
    uint32_t time_ms; /* of the request */
    float action[JINK_POLICY_ACTION_SIZE];
} jink_response;

/* Create the task. Later calls have no effect. */
void jink_start_inference(void);

/* Submit request, in place of any request that the task has not yet started. */
void jink_submit_request(const jink_request *request);

/* Write the newest response and return true, or return false if there has been none since the last call. */
bool jink_poll_response(jink_response *response);

#endif
