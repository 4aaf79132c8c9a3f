/* Runs the 1 kHz loop, and the controller's task as a coroutine between its ticks. */
#include <assert.h>
#include <string.h>
#include <ucontext.h>

#include "firmware_api.h"

#define STABILIZER_PRIORITY 5

/* The test reads and writes these. */
setpoint_t setpoint;
sensorData_t sensors;
state_t state;
control_t control;
float battery_voltage_v = 3.9f;
int inference_delay_ms; /* the number of ticks for which a request waits before the task runs */
int task_count;
int is_task_running;

static ucontext_t stabilizer_context, task_context;
static void (*task_function)(void *);
static QueueHandle_t awaited_queue;

float pmGetBatteryVoltage(void)
{
    return battery_voltage_v;
}

static void enter_task(void)
{
    task_function(NULL);
}

static void resume_task(void)
{
    is_task_running = 1;
    swapcontext(&stabilizer_context, &task_context);
    is_task_running = 0;
}

void create_task(void (*function)(void *), int priority)
{
    static char stack[1 << 16];
    assert(priority < STABILIZER_PRIORITY);
    task_count++;
    task_function = function;
    getcontext(&task_context);
    task_context.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    makecontext(&task_context, enter_task, 0);
    resume_task();
}

int xQueueOverwrite(QueueHandle_t queue, const void *item)
{
    assert(queue->item_size <= sizeof queue->item);
    memcpy(queue->item, item, queue->item_size);
    queue->is_full = true;
    return pdTRUE;
}

int xQueueReceive(QueueHandle_t queue, void *item, uint32_t timeout)
{
    assert(timeout == 0 || is_task_running); /* the stabilizer must never wait */
    if (timeout != 0 && !queue->is_full) {
        awaited_queue = queue;
        swapcontext(&task_context, &stabilizer_context);
    }
    if (!queue->is_full) return !pdTRUE;
    memcpy(item, queue->item, queue->item_size);
    queue->is_full = false;
    return pdTRUE;
}

void run_ticks(int tick_count)
{
    static stabilizerStep_t step;
    static int waiting_ms;
    for (int tick = 0; tick < tick_count; tick++) {
        controllerOutOfTree(&control, &setpoint, &sensors, &state, ++step);
        waiting_ms = awaited_queue->is_full ? waiting_ms + 1 : 0;
        if (waiting_ms > inference_delay_ms) resume_task();
    }
}
