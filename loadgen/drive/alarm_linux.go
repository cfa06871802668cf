package drive

import (
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// An alarm wakes one goroutine on time. In an idle process time.Sleep is up to a millisecond
// late, which a fixed-rate run would report as the server's latency; a timerfd is not.
type alarm struct {
	fd          int
	file        *os.File
	expirations [8]byte
}

func newAlarm() (*alarm, error) {
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("create a timer: %w", err)
	}
	return &alarm{fd: fd, file: os.NewFile(uintptr(fd), "timerfd")}, nil
}

// sleep waits for d, which must be positive.
func (a *alarm) sleep(d time.Duration) error {
	due := unix.ItimerSpec{Value: unix.NsecToTimespec(d.Nanoseconds())}
	if err := unix.TimerfdSettime(a.fd, 0, &due, nil); err != nil {
		return fmt.Errorf("set a timer: %w", err)
	}
	_, err := a.file.Read(a.expirations[:])
	return err
}

func (a *alarm) close() { _ = a.file.Close() }
