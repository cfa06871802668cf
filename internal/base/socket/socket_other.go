//go:build !linux || race

package socket

import "net"

// Wrap changes nothing here. The race detector needs the standard library's reads and writes, to see
// that a reply follows its request.
func Wrap(plain net.Conn) net.Conn { return plain }
