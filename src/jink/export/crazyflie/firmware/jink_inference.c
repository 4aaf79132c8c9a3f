/* The tasks share only two queues, which copy whole messages, so neither can read a partly written one. */
#include "jink_inference.h"

#include <stddef.h>

#include "FreeRTOS.h"
#include "queue.h"
#include "static_mem.h"
#include "task.h"

/* The stabilizer (5) and the sensors (4) preempt inference. The Kalman filter and the radio (2) do not. */
#define TASK_PRIORITY 3
#define TASK_STACK_WORDS 300

STATIC_MEM_TASK_ALLOC(inference_task, TASK_STACK_WORDS);
STATIC_MEM_QUEUE_ALLOC(request_queue, 1, sizeof(jink_request))
STATIC_MEM_QUEUE_ALLOC(response_queue, 1, sizeof(jink_response))
static QueueHandle_t request_queue;
static QueueHandle_t response_queue;

static void run_inference_task(void *unused_argument)
{
    static jink_policy_state policy_state;
    jink_request request;
    jink_response response = {0};
    (void)unused_argument;
    for (;;) {
        if (xQueueReceive(request_queue, &request, portMAX_DELAY) != pdTRUE) continue;
        if (request.episode != response.episode) jink_policy_reset(&policy_state);
        jink_policy_step(&policy_state, request.observation, response.action);
        response.episode = request.episode;
        response.time_ms = request.time_ms;
        xQueueOverwrite(response_queue, &response);
    }
}

void jink_start_inference(void)
{
    if (request_queue != NULL) return;
    request_queue = STATIC_MEM_QUEUE_CREATE(request_queue);
    response_queue = STATIC_MEM_QUEUE_CREATE(response_queue);
    STATIC_MEM_TASK_CREATE(inference_task, run_inference_task, "JINK", NULL, TASK_PRIORITY);
}

void jink_submit_request(const jink_request *request)
{
    xQueueOverwrite(request_queue, request);
}

bool jink_poll_response(jink_response *response)
{
    return xQueueReceive(response_queue, response, 0) == pdTRUE;
}
