#include "scull/dist/token.h"

#include <openssl/crypto.h>
#include <sys/random.h>

#include "scull/base/error.h"

namespace scull::dist {

uint64_t random_number() {
  uint64_t number = 0;
  while (number == 0) {
    if (getrandom(&number, sizeof number, 0) != sizeof number) {
      fail<Error>("the system gives no random numbers");
    }
  }
  return number;
}

std::string make_token() {
  return fmt::format("{:016x}{:016x}{:016x}", random_number(), random_number(), random_number());
}

bool is_same_token(std::string_view given, std::string_view token) {
  return given.size() == token.size() &&
         CRYPTO_memcmp(given.data(), token.data(), token.size()) == 0;
}

}  // namespace scull::dist
