// Package socket makes small requests and replies on a TCP connection cheaper.
package socket
