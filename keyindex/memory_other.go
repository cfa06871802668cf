//go:build !linux

package keyindex

func adviseHugePages([]byte) {}
