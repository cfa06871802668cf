package process

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"
)

// Peak is the most memory that a process has had. Both parts are 0 on a system without /proc.
type Peak struct {
	// Resident includes mapped files. The kernel records it, so no spike falls between two samples.
	Resident int64
	// Own leaves out mapped files, which the kernel can take back. It is sampled.
	Own int64
}

const sampleEvery = 10 * time.Millisecond

func (c *Child) watchMemory(status string, exited <-chan struct{}) {
	ticker := time.NewTicker(sampleEvery)
	defer ticker.Stop()
	for {
		select {
		case <-exited:
			return
		case <-ticker.C:
			c.notePeak(Peak{Own: ProcBytes(status, "RssAnon")})
		}
	}
}

func (c *Child) notePeak(seen Peak) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.peak = Peak{max(c.peak.Resident, seen.Resident), max(c.peak.Own, seen.Own)}
}

func (c *Child) procFile(name string) string {
	return fmt.Sprintf("/proc/%d/%s", c.cmd.Process.Pid, name)
}

// TakePeakMemory returns the peak since the last call. It is zero without a child.
func (c *Child) TakePeakMemory() (peak Peak) {
	if c == nil {
		return peak
	}
	c.notePeak(Peak{ProcBytes(c.procFile("status"), "VmHWM"), ProcBytes(c.procFile("status"), "RssAnon")})
	// Where the mark cannot be reset, later peaks include the earlier ones, which flatters nothing.
	const resetPeak = "5"
	_ = os.WriteFile(c.procFile("clear_refs"), []byte(resetPeak), 0)
	c.mu.Lock()
	defer c.mu.Unlock()
	peak, c.peak = c.peak, Peak{}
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
