package instance

import "golang.org/x/sys/unix"

// niceness leaves a query a third of the share that a lookup has of a busy core.
const niceness = 5

// lowerPriority holds for the calling thread and those that it starts, and cannot be undone.
func lowerPriority() {
	// The system call returns 20 less the nice value.
	if priority, err := unix.Getpriority(unix.PRIO_PROCESS, unix.Gettid()); err == nil {
		_ = unix.Setpriority(unix.PRIO_PROCESS, unix.Gettid(), 20-priority+niceness)
	}
}
