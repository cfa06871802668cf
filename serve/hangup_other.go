//go:build !linux

package serve

import "net"

// hungUp cannot tell without POLLRDHUP, so an abandoned query runs until its time limit.
func hungUp(net.Conn) bool { return false }
