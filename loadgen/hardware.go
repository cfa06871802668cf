package loadgen

import (
	"runtime"

	"tarn/loadgen/process"
)

func describeHardware() Hardware {
	return Hardware{
		Platform:    runtime.GOOS + "/" + runtime.GOARCH,
		Processor:   process.ProcField("/proc/cpuinfo", "model name"),
		Cores:       runtime.NumCPU(),
		MemoryBytes: process.ProcBytes("/proc/meminfo", "MemTotal"),
	}
}
