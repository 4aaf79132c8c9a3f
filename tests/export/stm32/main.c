/* A bare-metal program for QEMU's STM32F405. It reads observations.bin through semihosting, and writes a
 * struct measurement to measurements.bin for a function of known cost and then for each step of the policy. */
#include <string.h>

#include "jink_policy.h"

#define CPACR (*(volatile uint32_t *)0xE000ED88)
#define SYSTICK_CONTROL (*(volatile uint32_t *)0xE000E010)
#define SYSTICK_RELOAD (*(volatile uint32_t *)0xE000E014)
#define SYSTICK_VALUE (*(volatile uint32_t *)0xE000E018)
#define SYSTICK_MASK 0xFFFFFFu
#define STACK_PATTERN 0xA5C3E187u
#define PAINTED_WORD_COUNT 1024

enum { SYS_OPEN = 1, SYS_WRITE = 5, SYS_READ = 6, SYS_EXIT = 0x18 };
enum { MODE_READ = 1, MODE_WRITE = 5, EXIT_ERROR = 0x20023, EXIT_NORMAL = 0x20026 };

struct measurement {
    uint32_t clock_cycles;
    uint32_t stack_bytes;
    float action[JINK_POLICY_ACTION_SIZE];
};

typedef void step_function(jink_policy_state *, const float *, float *);

extern char data_start[], data_end[], data_image[], bss_end[], stack_top[];
void handle_reset(void);

static jink_policy_state state;
static float observation[JINK_POLICY_OBSERVATION_SIZE];

static uintptr_t call_host(uintptr_t operation, uintptr_t argument)
{
    register uintptr_t r0 __asm__("r0") = operation;
    register uintptr_t r1 __asm__("r1") = argument;
    __asm__ volatile("bkpt 0xAB" : "+r"(r0) : "r"(r1) : "memory");
    return r0;
}

static uintptr_t call_file_operation(uintptr_t operation, uintptr_t first, uintptr_t second, uintptr_t third)
{
    const uintptr_t arguments[] = {first, second, third};
    return call_host(operation, (uintptr_t)arguments);
}

static uintptr_t open_file(const char *name, uintptr_t mode)
{
    return call_file_operation(SYS_OPEN, (uintptr_t)name, mode, strlen(name));
}

/* 100,000 instructions and 256 bytes of stack, which calibrate the measurements. */
step_function run_known_load;
__asm__(".text\n.thumb_func\nrun_known_load:\n"
        "sub sp, #256\n str r0, [sp]\n movw r0, #49997\n 1: subs r0, #1\n bne 1b\n add sp, #256\n bx lr\n");

static __attribute__((noinline)) void measure_step(step_function *step, uintptr_t output_file)
{
    struct measurement measurement = {0};
    volatile uint32_t *stack_pointer;
    __asm__ volatile("mov %0, sp" : "=r"(stack_pointer));
    volatile uint32_t *deepest_word = stack_pointer - PAINTED_WORD_COUNT;
    for (volatile uint32_t *word = deepest_word; word < stack_pointer; word++) *word = STACK_PATTERN;
    const uint32_t start_value = SYSTICK_VALUE;
    step(&state, observation, measurement.action);
    measurement.clock_cycles = (start_value - SYSTICK_VALUE) & SYSTICK_MASK;
    while (*deepest_word == STACK_PATTERN) deepest_word++;
    measurement.stack_bytes = 4 * (stack_pointer - deepest_word);
    call_file_operation(SYS_WRITE, output_file, (uintptr_t)&measurement, sizeof measurement);
}

static __attribute__((noinline)) void run_episode(void)
{
    const uintptr_t input_file = open_file("observations.bin", MODE_READ);
    const uintptr_t output_file = open_file("measurements.bin", MODE_WRITE);
    measure_step(run_known_load, output_file);
    jink_policy_reset(&state);
    while (call_file_operation(SYS_READ, input_file, (uintptr_t)observation, sizeof observation) == 0) {
        measure_step(jink_policy_step, output_file);
    }
}

void handle_reset(void)
{
    CPACR |= 0xFu << 20; /* enable the FPU */
    memcpy(data_start, data_image, data_end - data_start);
    memset(data_end, 0, bss_end - data_end);
    SYSTICK_RELOAD = SYSTICK_MASK;
    SYSTICK_CONTROL = 5; /* count the processor's clock, without interrupts */
    while (SYSTICK_VALUE == 0) continue;
    run_episode();
    call_host(SYS_EXIT, EXIT_NORMAL);
}

static void handle_fault(void)
{
    call_host(SYS_EXIT, EXIT_ERROR);
}

static const struct {
    char *initial_stack_pointer;
    void (*handlers[3])(void);
} vectors __attribute__((section(".vectors"), used)) = {stack_top, {handle_reset, handle_fault, handle_fault}};
