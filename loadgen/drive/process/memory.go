package process

import (
	"fmt"
	"os"
	"strconv"
	"strings"
)

// TakePeakMemory returns the most bytes that were resident since the last call, as the kernel
// recorded it, so that no spike falls between two samples. It is 0 without a child or /proc.
func (c *Child) TakePeakMemory() int64 {
	if c == nil {
		return 0
	}
	dir := fmt.Sprintf("/proc/%d/", c.cmd.Process.Pid)
	peak := max(c.earlierPeak, ProcBytes(dir+"status", "VmHWM"))
	c.earlierPeak = 0
	// Where the mark cannot be reset, later peaks include the earlier ones, which flatters nothing.
	const resetPeak = "5"
	_ = os.WriteFile(dir+"clear_refs", []byte(resetPeak), 0)
	return peak
}

// ProcField reads a "name: value" line. It is empty on systems that lack the file or the field.
func ProcField(path, field string) string {
	text, err := os.ReadFile(path)
	if err != nil {
		return ""
	}
	for line := range strings.Lines(string(text)) {
		if name, value, _ := strings.Cut(line, ":"); strings.TrimSpace(name) == field {
			return strings.TrimSpace(value)
		}
	}
	return ""
}

// ProcBytes reads a field that is given in kB, or returns 0.
func ProcBytes(path, field string) int64 {
	kib, _ := strconv.ParseInt(strings.TrimSuffix(ProcField(path, field), " kB"), 10, 64)
	return kib << 10
}
