package loadgen

import (
	"os"
	"runtime"
	"strconv"
	"strings"
)

func describeHardware() Hardware {
	h := Hardware{
		Platform:  runtime.GOOS + "/" + runtime.GOARCH,
		Processor: procField("/proc/cpuinfo", "model name"),
		Cores:     runtime.NumCPU(),
	}
	if kib, err := strconv.ParseInt(strings.TrimSuffix(procField("/proc/meminfo", "MemTotal"), " kB"), 10, 64); err == nil {
		h.MemoryBytes = kib << 10
	}
	return h
}

// procField reads a "name: value" line. It is empty on systems that lack the file or the field.
func procField(path, field string) string {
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
