//go:build !linux

package socket

import "net"

// HungUp cannot tell without POLLRDHUP, so an abandoned query runs until its time limit.
func HungUp(net.Conn) bool { return false }
