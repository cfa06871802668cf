//go:build !linux

package instance

// lowerPriority does nothing where a priority belongs to the whole process.
func lowerPriority() {}
