package slice

import "golang.org/x/sys/cpu"

// hasSIMD says whether the loops below may be used. They filter a span of rows whose values are data, and
// return how many they have put into dst. first points into allRows.
var hasSIMD = cpu.X86.HasAVX512BW && cpu.X86.HasAVX512VBMI && cpu.X86.HasAVX512VBMI2 && cpu.X86.HasBMI2

// markedBytes takes up to maxByteMarks.
//
//go:noescape
func markedBytes(dst Rows, data []uint8, first *uint16, marks []uint8) int

//go:noescape
func betweenWords(dst Rows, data []uint16, first *uint16, from, span uint16) int
