//go:build !amd64

package slice

var hasSIMD = false

func markedBytes(Rows, []uint8, *uint16, []uint8) int { panic("unreachable") }

func betweenWords(Rows, []uint16, *uint16, uint16, uint16) int { panic("unreachable") }
