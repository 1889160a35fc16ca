// The file that travels to a pod. The agent is too large for a ConfigMap, so this holds it compressed. It unpacks the
// agent once for each pod, and then becomes it. It uses no C library, which would take most of a ConfigMap by itself.

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>

// NOLINTBEGIN(modernize-avoid-c-arrays, performance-no-int-to-ptr, bugprone-multi-level-implicit-pointer-conversion)

// lz4's legacy format has a magic number and a size before its one block.
asm(".pushsection .rodata\n"
    "packed_begin: .incbin \"" MUSTER_PACKED_FILE
    "\", 8\n"
    "packed_end:\n"
    ".popsection\n");
extern "C" const unsigned char packed_begin[];
extern "C" const unsigned char packed_end[];

namespace {

constexpr int largest_block = 8 << 20;
constexpr const char* unpacked_path = "/muster-run/unpacked";

#if defined(__x86_64__)
asm(".globl _start\n_start: mov %rsp, %rdi\nand $-16, %rsp\ncall load");

long system_call(long number, long a, long b, long c, long d, long e, long f) {
  register long r10 asm("r10") = d;
  register long r8 asm("r8") = e;
  register long r9 asm("r9") = f;
  asm volatile("syscall" : "+a"(number) : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9) : "rcx", "r11", "memory");
  return number;
}
#elif defined(__aarch64__)
asm(".globl _start\n_start: mov x0, sp\nbl load");

long system_call(long number, long a, long b, long c, long d, long e, long f) {
  register long x8 asm("x8") = number;
  register long x0 asm("x0") = a;
  register long x1 asm("x1") = b;
  register long x2 asm("x2") = c;
  register long x3 asm("x3") = d;
  register long x4 asm("x4") = e;
  register long x5 asm("x5") = f;
  asm volatile("svc 0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5) : "memory");
  return x0;
}
#endif

/// A failure gives a negative errno.
template <class... Arguments>
long call(long number, Arguments... arguments) {
  const long all[6] = {(long)arguments...};
  return system_call(number, all[0], all[1], all[2], all[3], all[4], all[5]);
}

bool write_all(long file, const char* bytes, long size) {
  for (long written = 0; size > 0; bytes += written, size -= written) {
    written = call(SYS_write, file, bytes, size);
    if (written <= 0) return false;
  }
  return true;
}

[[noreturn]] void give_up() {
  static constexpr char message[] =
      "muster's agent cannot unpack itself, or may not run from a volume or from memory\n";
  write_all(2, message, sizeof(message) - 1);
  while (true) call(SYS_exit, 126);
}

/// Several containers may do this at once, so each writes a file of its own, and then gives it the shared name.
void store(const char* bytes, long size) {
  char draft[] = "/muster-run/.unpacking-00000000";
  unsigned char random[8] = {};
  call(SYS_getrandom, random, sizeof(random), 0);
  for (int at = 0; at < 8; ++at) draft[sizeof(draft) - 9 + at] = static_cast<char>('a' + random[at] % 26);
  const long file = call(SYS_openat, AT_FDCWD, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0755);
  if (file < 0) return;
  const bool is_whole = write_all(file, bytes, size) && call(SYS_fchmod, file, 0755) == 0;
  call(SYS_close, file);
  if (!is_whole || call(SYS_renameat, AT_FDCWD, draft, AT_FDCWD, unpacked_path) != 0)
    call(SYS_unlinkat, AT_FDCWD, draft, 0);
}

/// A length of 15 goes on in further bytes, up to the first that is not 255.
long read_length(long length, const unsigned char*& next) {
  for (bool goes_on = length == 15; goes_on; goes_on = *next++ == 255) length += *next;
  return length;
}

/// Decodes the LZ4 block, which is this file's own and so needs no checks, and gives its size. liblz4 cannot be linked
/// without its compressor, for which a ConfigMap has no room.
long unpack(char* target) {
  constexpr long shortest_match = 4;
  long size = 0;
  for (const unsigned char* next = packed_begin;;) {
    const unsigned char lengths = *next++;
    for (long literals = read_length(lengths >> 4, next); literals > 0; --literals)
      target[size++] = static_cast<char>(*next++);
    if (next == packed_end) return size;
    const long distance = next[0] | next[1] << 8;
    next += 2;
    for (const long end = size + shortest_match + read_length(lengths & 15, next); size < end; ++size)
      target[size] = target[size - distance];
  }
}

}  // namespace

/// `stack` has the number of arguments, the arguments, and the environment.
extern "C" [[noreturn, gnu::used]] void load(long* stack) {
  const long* const argv = stack + 1;
  const long* const environment = argv + stack[0] + 1;
  call(SYS_execve, unpacked_path, argv, environment);

  const long memory = call(SYS_mmap, 0, largest_block, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory < 0) give_up();
  char* const agent = reinterpret_cast<char*>(memory);
  const long size = unpack(agent);
  store(agent, size);
  call(SYS_execve, unpacked_path, argv, environment);

  // The pod has no such volume, or that is mounted with noexec. Kernels before 6.3 refuse the flag MFD_EXEC.
  constexpr unsigned may_execute = 0x10;
  long file = call(SYS_memfd_create, "muster-agent", MFD_CLOEXEC | may_execute);
  if (file < 0) file = call(SYS_memfd_create, "muster-agent", MFD_CLOEXEC);
  if (write_all(file, agent, size)) call(SYS_execveat, file, "", argv, environment, AT_EMPTY_PATH);
  give_up();
}

// NOLINTEND(modernize-avoid-c-arrays, performance-no-int-to-ptr, bugprone-multi-level-implicit-pointer-conversion)
