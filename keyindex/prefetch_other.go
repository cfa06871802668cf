//go:build !amd64

package keyindex

import "unsafe"

func prefetch(unsafe.Pointer) {}
