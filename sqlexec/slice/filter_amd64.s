#include "textflag.h"

// Both loops take 32 rows at a time. DI is dst, and R8 counts the rows in it. SI is the data, and CX counts the rows
// that are left. Z1 has the numbers of the next rows.
#define BEGIN \
	MOVQ         dst_base+0(FP), DI   \
	MOVQ         data_base+24(FP), SI \
	MOVQ         data_len+32(FP), CX  \
	MOVQ         first+48(FP), AX     \
	VMOVDQU16    (AX), Z1             \
	MOVL         $32, AX              \
	VPBROADCASTW AX, Z2               \
	MOVQ         $-1, R9              \
	XORL         R8, R8

// NEXT marks in K1 the rows that are left, or 32 of them, so that nothing is read past the data.
#define NEXT \
	MOVL    $32, BX    \
	CMPQ    CX, BX     \
	CMOVQLT CX, BX     \
	BZHIQ   BX, R9, BX \
	KMOVQ   BX, K1

// KEEP appends the rows of K2 to dst, and writes nothing behind them. It sets the flags by the rows that are left.
#define KEEP \
	VPCOMPRESSW.Z Z1, K2, Z4         \
	KMOVD         K2, BX             \
	POPCNTL       BX, BX             \
	BZHIQ         BX, R9, AX         \
	KMOVD         AX, K3             \
	VMOVDQU16     Z4, K3, (DI)(R8*2) \
	ADDQ          BX, R8             \
	VPADDW        Z2, Z1, Z1         \
	SUBQ          $32, CX

// func markedBytes(dst Rows, data []uint8, first *uint16, marks []uint8) int
TEXT ·markedBytes(SB), NOSPLIT, $0-88
	BEGIN
	MOVQ       marks_base+56(FP), AX
	MOVQ       marks_len+64(FP), BX
	BZHIQ      BX, R9, BX
	KMOVQ      BX, K1
	VMOVDQU8.Z (AX), K1, Z0

loop:
	NEXT
	VMOVDQU8.Z (SI), K1, Z3
	ADDQ       $32, SI
	VPERMB     Z0, Z3, Z3
	VPTESTMB   Z3, Z3, K1, K2
	KEEP
	JG         loop

	VZEROUPPER
	MOVQ R8, ret+80(FP)
	RET

// func betweenWords(dst Rows, data []uint16, first *uint16, from, span uint16) int
TEXT ·betweenWords(SB), NOSPLIT, $0-72
	BEGIN
	MOVWLZX      from+56(FP), AX
	VPBROADCASTW AX, Z0
	MOVWLZX      span+58(FP), AX
	VPBROADCASTW AX, Z5

loop:
	NEXT
	VMOVDQU16.Z (SI), K1, Z3
	ADDQ        $64, SI
	VPSUBW      Z0, Z3, Z3

	// The comparison 2 is "at most".
	VPCMPUW $2, Z5, Z3, K1, K2
	KEEP
	JG      loop

	VZEROUPPER
	MOVQ R8, ret+64(FP)
	RET
