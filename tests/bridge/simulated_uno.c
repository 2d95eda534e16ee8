/* Runs firmware on a simulated Uno, with its UART on standard output.
 * Usage: simulated_uno FIRMWARE.elf SECONDS MILLIVOLTS_ON_A0 MILLIVOLTS_ON_A1 ... */

#include <stdlib.h>
#include <unistd.h>

#include <simavr/avr_adc.h>
#include <simavr/avr_uart.h>
#include <simavr/sim_avr.h>
#include <simavr/sim_elf.h>

static int wire;

static void transmit(struct avr_irq_t *irq, uint32_t value, void *unused) {
  unsigned char byte = value;
  if (write(wire, &byte, 1) != 1) exit(1);
}

int main(int argc, char **argv) {
  /* simavr prints its own messages to standard output; keep them off the wire. */
  wire = dup(STDOUT_FILENO);
  dup2(STDERR_FILENO, STDOUT_FILENO);

  static elf_firmware_t firmware;
  if (argc < 3 || elf_read_firmware(argv[1], &firmware)) return 1;
  avr_t *avr = avr_make_mcu_by_name("atmega328p");
  avr_init(avr);
  avr_load_firmware(avr, &firmware);
  avr->frequency = 16000000;
  avr->vcc = avr->avcc = avr->aref = 5000;

  uint32_t no_console_and_no_sleeping = 0;
  avr_ioctl(avr, AVR_IOCTL_UART_SET_FLAGS('0'), &no_console_and_no_sleeping);
  avr_irq_register_notify(avr_io_getirq(avr, AVR_IOCTL_UART_GETIRQ('0'), UART_IRQ_OUTPUT), transmit, NULL);
  for (int pin = 0; pin + 3 < argc; pin++)
    avr_raise_irq(avr_io_getirq(avr, AVR_IOCTL_ADC_GETIRQ, ADC_IRQ_ADC0 + pin), atoi(argv[pin + 3]));

  avr_cycle_count_t end = atof(argv[2]) * avr->frequency;
  while (avr->cycle < end)
    if (avr_run(avr) == cpu_Crashed) return 1;
  return 0;
}
