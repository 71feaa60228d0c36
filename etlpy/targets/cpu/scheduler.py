"""The native code of the thread pool.

A job is some kernels, their words and a number of tasks. The caller deals each participant an equal
range of them, the same on every call so that data stays in that core's cache. Each drains its own
range, then helps others; the caller helps everyone, so a job ends even if no worker turns up.
Workers spin briefly for the next job and then sleep. They are started, and woken, along a binary
tree, which costs the caller two system calls at most.

Threads and locks are CPython's own, which work without the GIL.
"""

from enum import IntEnum

from llvmlite import ir

from etlpy.codegen.emitter import Variable
from etlpy.codegen.value import Operand, Value, greater, lesser, llvm_type, matched
from etlpy.graph.dtypes import BOOL, INT32, INT64
from etlpy.targets.cpu.emitter import CpuEmitter
from etlpy.targets.cpu.host import Processor

# Two cache lines, since neighbouring lines are fetched together.
SEAT_BYTES = 128

_SPINS, _SPINS_PER_YIELD = 6000, 256
_CLAIMS_PER_THREAD = 16
_NEIGHBOURS_HELPED = 2

_IDLE, _POSTED, _RUNNING, _AWAITED = range(4)


class Job(IntEnum):
    """The words before its parts. With no threads at all, a job keeps the GIL."""

    BYTES, PARTS, TASKS, THREADS, SEATS, WORKER = range(6)


class Part(IntEnum):
    """The words before a kernel's own. Each of the job's tasks is a share of every part's."""

    KERNEL, TASKS, BYTES = range(3)


class Seat(IntEnum):
    """The words of one participant. Seat 0 is the caller's, and its state guards the pool."""

    STATE, JOB, NEXT, END, ASLEEP, LOCK = range(6)


def emit_launch(processor: Processor) -> CpuEmitter:
    """`launch(self, jobs: bytes)`, as a built-in function of one argument. They run in order."""
    code = _Scheduler(processor, 2)
    owner, argument = code.words
    job = Variable(code.python("PyBytes_AsString", argument))
    end = job.value + code.python("PyBytes_Size", argument)
    with code.repeat(lambda: job.value < end):
        code.launch(job.value)
        job.value += code.read(job.value, Job.BYTES)
    code.python("Py_IncRef", owner)
    code.finish(owner)
    return code


def emit_worker(processor: Processor) -> CpuEmitter:
    """`worker(seat)`, which never returns."""
    code = _Scheduler(processor, 1)
    (seat,) = code.words
    with code.repeat(lambda: code.constant(1, BOOL)):
        code.spin_while(seat, _IDLE)
        with code.when(code.read(seat, Seat.STATE) == _IDLE):
            code.sleep(seat)
        with code.when(code.change_state(seat, _POSTED, _RUNNING)):
            job = code.read(seat, Seat.JOB)
            seats = code.read(job, Job.SEATS)
            visits = lesser(code.read(job, Job.THREADS), 1 + _NEIGHBOURS_HELPED)
            code.take_part(job, (seat - seats) // SEAT_BYTES, visits)
            with code.when(code.update("xchg", seat, Seat.STATE, _IDLE) == _AWAITED):
                code.python("PyThread_release_lock", code.read(seats, Seat.LOCK))
    code.finish()
    return code


class _Scheduler(CpuEmitter):
    def launch(self, job: Value) -> None:
        threads, tasks = self.read(job, Job.THREADS), self.read(job, Job.TASKS)
        with self.either(threads == 0) as (brief, lengthy):
            with brief:
                self.run(job, self.constant(0), tasks)
            with lengthy:
                interpreter = self.python("PyEval_SaveThread")
                self.share(job, threads, tasks)
                self.python("PyEval_RestoreThread", interpreter)

    def share(self, job: Value, threads: Value, tasks: Value) -> None:
        """A caller that finds the pool in use works alone."""
        seats, leads = self.read(job, Job.SEATS), Variable(self.constant(0, BOOL))
        with self.when(threads > 1):
            leads.value = self.change_state(seats, _IDLE, _RUNNING)
        with self.either(leads.value) as (together, alone):
            with together:
                self.lead(job, seats, threads, tasks)
                self.write(seats, Seat.STATE, _IDLE)
            with alone:
                self.run(job, self.constant(0), tasks)

    def lead(self, job: Value, seats: Value, threads: Value, tasks: Value) -> None:
        with self.loop(0, threads) as number:
            seat = seats + number * SEAT_BYTES
            self.write(seat, Seat.NEXT, tasks * number // threads)
            self.write(seat, Seat.END, tasks * (number + 1) // threads)
        # A worker helps its neighbours, so all ranges are dealt before the first is posted.
        with self.loop(1, threads) as number:
            self.write(seats + number * SEAT_BYTES, Seat.JOB, job)
            self.write(seats + number * SEAT_BYTES, Seat.STATE, _POSTED)
        self.builder.fence("seq_cst")
        self.take_part(job, self.constant(0), threads)
        with self.loop(1, threads) as number:
            self.dismiss(seats + number * SEAT_BYTES, seats)

    def take_part(self, job: Value, number: Value, visits: Value) -> None:
        seats, threads = self.read(job, Job.SEATS), self.read(job, Job.THREADS)
        with self.loop(2 * number + 1, lesser(2 * number + 3, threads)) as child:
            self.wake(seats + child * SEAT_BYTES, job)
        claim = greater(self.read(job, Job.TASKS) // (threads * _CLAIMS_PER_THREAD), 1)
        with self.loop(0, visits) as visit:
            seat = seats + (number + visit) % threads * SEAT_BYTES
            end = self.read(seat, Seat.END)
            with self.repeat(lambda: self.read(seat, Seat.NEXT) < end):
                first = self.update("add", seat, Seat.NEXT, claim)
                self.run(job, first, lesser(first + claim, end))

    def dismiss(self, seat: Value, caller: Value) -> None:
        """Take the job back from a worker that has not started it, or wait until it is done."""
        with self.when(self.read(seat, Seat.STATE) == _POSTED):
            self.change_state(seat, _POSTED, _IDLE)
        self.spin_while(seat, _RUNNING)
        with self.when(self.read(seat, Seat.STATE) == _RUNNING):
            self.make_lock(caller)
            with self.when(self.change_state(seat, _RUNNING, _AWAITED)):
                self.wait(caller)

    def sleep(self, seat: Value) -> None:
        self.update("xchg", seat, Seat.ASLEEP, 1)
        # A job posted just before the flag went up brings no wake-up call.
        woken = Variable(self.constant(1, BOOL))
        with self.when(self.read(seat, Seat.STATE) == _POSTED):
            woken.value = self.update("xchg", seat, Seat.ASLEEP, 0) == 0
        with self.when(woken.value):
            self.wait(seat)

    def wake(self, seat: Value, job: Value) -> None:
        with self.when(self.read(seat, Seat.LOCK) == 0):
            self.make_lock(seat)
            self.python("PyThread_start_new_thread", self.read(job, Job.WORKER), seat)
        asleep = self.read(seat, Seat.ASLEEP) == 1
        with self.when(asleep), self.when(self.update("xchg", seat, Seat.ASLEEP, 0) == 1):
            self.python("PyThread_release_lock", self.read(seat, Seat.LOCK))

    def make_lock(self, seat: Value) -> None:
        """A seat's lock is held, so that acquiring it again blocks until someone releases it."""
        with self.when(self.read(seat, Seat.LOCK) == 0):
            self.write(seat, Seat.LOCK, self.python("PyThread_allocate_lock"))
            self.wait(seat)

    def wait(self, seat: Value) -> None:
        self.python("PyThread_acquire_lock", self.read(seat, Seat.LOCK), self.constant(1, INT32))

    def spin_while(self, seat: Value, state: int) -> None:
        spins = Variable(self.constant(0))
        with self.repeat(lambda: (self.read(seat, Seat.STATE) == state) & (spins.value < _SPINS)):
            self.assembly("pause" if self.processor.is_x86 else "isb")
            spins.value += 1
            # The system may have put the thread that this one waits for on the same core.
            with self.when(spins.value & _SPINS_PER_YIELD - 1 == 0):
                self.python("sched_yield")

    def run(self, job: Value, first: Value, last: Value) -> None:
        parts, tasks = self.read(job, Job.PARTS), self.read(job, Job.TASKS)
        with self.either(parts == 1) as (single, several):
            with single:
                self.call_kernel(job + 8 * len(Job), first, last)
            # The parts work on neighbouring memory, so taking turns keeps that in the cache.
            with several, self.loop(first, last) as task:
                part = Variable(job + 8 * len(Job))
                with self.loop(0, parts):
                    own = self.read(part.value, Part.TASKS)
                    self.call_kernel(part.value, task * own // tasks, (task + 1) * own // tasks)
                    part.value += self.read(part.value, Part.BYTES)

    def call_kernel(self, part: Value, first: Value, last: Value) -> None:
        # Numba's convention puts places for the result and for an exception first.
        unused = self.scratch(8)
        words = [word.ir for word in (unused, unused, part + 8 * len(Part), first, last)]
        signature = ir.FunctionType(llvm_type(INT32), [word.type for word in words])
        kernel = self.builder.inttoptr(self.read(part, Part.KERNEL).ir, signature.as_pointer())
        with self.when(first < last):
            self.builder.call(kernel, words)

    def read(self, record: Value, field: int) -> Value:
        return record.like(self.builder.load_atomic(self._field(record, field), "seq_cst", 8))

    def write(self, record: Value, field: int, value: Operand) -> None:
        word = matched(value, record)[0]
        self.builder.store_atomic(word.ir, self._field(record, field), "release", 8)

    def update(self, how: str, record: Value, field: int, value: Operand) -> Value:
        """Change a word atomically, and return what it held."""
        word = matched(value, record)[0]
        pointer = self._field(record, field)
        return record.like(self.builder.atomic_rmw(how, pointer, word.ir, "seq_cst"))

    def change_state(self, seat: Value, old: int, new: int) -> Value:
        states = self.constant(old).ir, self.constant(new).ir
        outcome = self.builder.cmpxchg(self._field(seat, Seat.STATE), *states, "seq_cst")
        return Value(self, self.builder.extract_value(outcome, 1), BOOL)

    def _field(self, record: Value, field: int) -> ir.Value:
        return self.pointer(record, 8 * field, llvm_type(INT64))
