// Sends analogue inputs to Entrofuse's `lines` driver, in millivolts:
//
//     a0_mv=1250,a1_mv=2498,a2_mv=0,a3_mv=5000*HH
//
// HH is the XOR of every byte before the star, in hex. Each line names its channels, so the node may join at any time.

struct Input {
  const char *name;
  uint8_t pin;
};

const Input INPUTS[] = {{"a0_mv", A0}, {"a1_mv", A1}, {"a2_mv", A2}, {"a3_mv", A3}};
const unsigned long BAUD = 115200;
const unsigned long PERIOD_MS = 100;
const long REFERENCE_MV = 5000;  // 3300 on a 3.3 V board
const long FULL_SCALE = 1023;    // 4095 with a 12-bit converter

// Prints to Serial, and ends each line with its checksum.
class CheckedLine : public Print {
 public:
  size_t write(uint8_t character) override {
    checksum ^= character;
    return Serial.write(character);
  }

  void end() {
    Serial.print(checksum < 0x10 ? "*0" : "*");
    Serial.println(checksum, HEX);
    checksum = 0;
  }

 private:
  uint8_t checksum = 0;
};

CheckedLine line;
unsigned long lastSample = 0;

long millivolts(uint8_t pin) {
  analogRead(pin);  // the first conversion after a switch still holds charge from the previous pin
  return (analogRead(pin) * REFERENCE_MV + FULL_SCALE / 2) / FULL_SCALE;
}

void setup() {
  Serial.begin(BAUD);
  Serial.println();  // ends the boot loader's noise, and is the first line, which the node discards
}

void loop() {
  if (millis() - lastSample < PERIOD_MS) return;  // a difference stays right when millis() wraps
  lastSample += PERIOD_MS;

  const char *separator = "";
  for (const Input &input : INPUTS) {
    line.print(separator);
    line.print(input.name);
    line.print('=');
    line.print(millivolts(input.pin));
    separator = ",";
  }
  line.end();
}
