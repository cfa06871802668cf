//go:build !linux

package drive

import "time"

// An alarm wakes one goroutine on time. Only Linux needs more than time.Sleep for that.
type alarm struct{}

func newAlarm() (*alarm, error) { return &alarm{}, nil }

func (*alarm) sleep(d time.Duration) error {
	time.Sleep(d)
	return nil
}

func (*alarm) close() {}
