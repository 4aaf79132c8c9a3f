/* Test doubles of the firmware's functions and macros. Each header that the controller includes is this one. */
#pragma once

#include <stddef.h>

#include "stabilizer_types.h"

#define CONFIG_ENABLE_THRUST_BAT_COMPENSATED 1
#define THRUST_MIN 0.02136f
#ifndef THRUST_MAX
#define THRUST_MAX 0.2f
#endif

typedef struct {
    size_t item_size;
    bool is_full;
    char item[128];
} queue_storage, *QueueHandle_t;

#define pdTRUE 1
#define portMAX_DELAY UINT32_MAX
#define STATIC_MEM_QUEUE_ALLOC(name, length, size) static queue_storage name##_storage = {.item_size = size};
#define STATIC_MEM_QUEUE_CREATE(name) (&name##_storage)
#define STATIC_MEM_TASK_ALLOC(name, word_count) extern int name
#define STATIC_MEM_TASK_CREATE(name, function, label, argument, priority) create_task(function, priority)
void create_task(void (*function)(void *), int priority);
int xQueueOverwrite(QueueHandle_t queue, const void *item);
int xQueueReceive(QueueHandle_t queue, void *item, uint32_t timeout);

/* Each parameter and log variable becomes an exported pointer, such as parameter_enable. */
#define PARAM_UINT8 uint8_t
#define PARAM_FLOAT float
#define PARAM_ADD(type, name, address) type *const parameter_##name = address;
#define PARAM_GROUP_START(group)
#define PARAM_GROUP_STOP(group)
#define LOG_UINT8 uint8_t
#define LOG_FLOAT float
#define LOG_ADD(type, name, address) type *const log_##name = address;
#define LOG_GROUP_START(group)
#define LOG_GROUP_STOP(group)

typedef void controller_function(control_t *, const setpoint_t *, const sensorData_t *, const state_t *,
                                 stabilizerStep_t);
controller_function controllerPid, controllerOutOfTree;
void controllerPidInit(void);
bool controllerPidTest(void);
float pmGetBatteryVoltage(void);
