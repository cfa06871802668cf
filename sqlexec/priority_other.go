//go:build !linux

package sqlexec

// lowerPriority does nothing where a priority belongs to the whole process.
func lowerPriority() {}
