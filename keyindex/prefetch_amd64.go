package keyindex

import "unsafe"

// prefetch never faults, whatever the address.
//
//go:noescape
func prefetch(address unsafe.Pointer)
