#include <gmock/gmock.h>

#include <iostream>

#include "scull/backend/cpu/instruction_set.h"

int main(int argc, char** argv) {
  scull::cpu::limit_instruction_set();
  std::cout << "Kernels use " << scull::cpu::instruction_set() << '\n';
  testing::InitGoogleMock(&argc, argv);
  return RUN_ALL_TESTS();
}
