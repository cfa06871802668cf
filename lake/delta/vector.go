package delta

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"path"
	"strings"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/google/uuid"
)

// Vector locates a deletion vector: the positions of a file's deleted rows.
type Vector struct {
	Storage     string `json:"storageType" parquet:"storageType"`
	Place       string `json:"pathOrInlineDv" parquet:"pathOrInlineDv"`
	Offset      *int32 `json:"offset,omitempty" parquet:"offset"`
	Size        int32  `json:"sizeInBytes" parquet:"sizeInBytes"`
	Cardinality int64  `json:"cardinality" parquet:"cardinality"`
}

const (
	bitmapMagic = "\xd1\xd3\x39\x64"
	// frameBytes is the length before a stored bitmap and the checksum after it.
	frameBytes    = 8
	uuidZ85Length = 20
)

// VectorName is the name of the file of deletion vectors that has this ID.
func VectorName(id uuid.UUID) string { return "deletion_vector_" + id.String() + ".bin" }

// NewVector describes what AppendBitmap wrote into the file that VectorName names.
func NewVector(name string, offset, size, cardinality int64) (*Vector, error) {
	id, err := uuid.Parse(strings.TrimSuffix(strings.TrimPrefix(name, "deletion_vector_"), ".bin"))
	return &Vector{Storage: "u", Place: encodeZ85(id[:]), Offset: new(int32(offset)), Size: int32(size - frameBytes), Cardinality: cardinality}, err
}

// ID tells a file's vectors apart. It is empty for nil.
func (v *Vector) ID() string {
	switch {
	case v == nil:
		return ""
	case v.Offset == nil:
		return v.Storage + v.Place
	}
	return fmt.Sprintf("%s%s@%d", v.Storage, v.Place, *v.Offset)
}

// Path returns the vector's file, relative to the table or absolute. It is empty if the log holds the vector.
func (v *Vector) Path() (string, error) {
	switch prefix := len(v.Place) - uuidZ85Length; {
	case v.Storage == "i":
		return "", nil
	case v.Storage == "p":
		return DecodePath(v.Place), nil
	case v.Storage == "u" && prefix >= 0:
		id, err := decodeZ85(v.Place[prefix:])
		if err != nil {
			return "", err
		}
		return path.Join(v.Place[:prefix], VectorName(uuid.UUID(id))), nil
	}
	return "", fmt.Errorf("a deletion vector has the unknown storage type %q", v.Storage)
}

// Read returns the positions. file is that of Path, or nil if there is none.
func (v *Vector) Read(file io.ReaderAt) (positions *roaring64.Bitmap, err error) {
	var data []byte
	if file == nil {
		if data, err = decodeZ85(v.Place); err == nil {
			positions, err = decodeBody(data[:max(0, min(len(data), int(v.Size)))])
		}
	} else {
		var offset int64
		if v.Offset != nil {
			offset = int64(*v.Offset)
		}
		if data, err = io.ReadAll(io.NewSectionReader(file, offset, max(0, int64(v.Size))+frameBytes)); err == nil {
			positions, err = DecodeBitmap(data)
		}
	}
	if err == nil && int64(positions.GetCardinality()) != v.Cardinality {
		err = fmt.Errorf("a deletion vector has %d rows, and the log says %d", positions.GetCardinality(), v.Cardinality)
	}
	return positions, err
}

// AppendBitmap appends a bitmap with its length and checksum, as a deletion vector is stored.
func AppendBitmap(dst []byte, bitmap *roaring64.Bitmap) ([]byte, error) {
	portable, err := bitmap.ToPortableBytes()
	if err != nil {
		return nil, err
	}
	dst = binary.BigEndian.AppendUint32(dst, uint32(len(bitmapMagic)+len(portable)))
	start := len(dst)
	dst = append(append(dst, bitmapMagic...), portable...)
	return binary.BigEndian.AppendUint32(dst, crc32.ChecksumIEEE(dst[start:])), nil
}

// DecodeBitmap reads what AppendBitmap wrote.
func DecodeBitmap(data []byte) (*roaring64.Bitmap, error) {
	if len(data) < frameBytes+len(bitmapMagic) || int(binary.BigEndian.Uint32(data)) != len(data)-frameBytes {
		return nil, errors.New("a bitmap has the wrong length")
	}
	body := data[4 : len(data)-4]
	if crc32.ChecksumIEEE(body) != binary.BigEndian.Uint32(data[len(data)-4:]) {
		return nil, errors.New("a bitmap fails its checksum")
	}
	return decodeBody(body)
}

func decodeBody(body []byte) (*roaring64.Bitmap, error) {
	portable, hasMagic := bytes.CutPrefix(body, []byte(bitmapMagic))
	if !hasMagic {
		return nil, errors.New("a bitmap is not in the portable format")
	}
	bitmap := roaring64.New()
	if _, err := bitmap.ReadPortableFrom(bytes.NewReader(portable)); err != nil {
		return nil, err
	}
	return bitmap, bitmap.Validate()
}

// Z85 is ZeroMQ's base 85: five of these digits for four bytes, the highest first.
const z85Digits = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-:+=^!/*?&<>()[]{}@%$#"

func encodeZ85(data []byte) string {
	text := make([]byte, len(data)/4*5)
	for group := range len(data) / 4 {
		value := binary.BigEndian.Uint32(data[4*group:])
		for digit := 4; digit >= 0; digit-- {
			text[5*group+digit], value = z85Digits[value%85], value/85
		}
	}
	return string(text)
}

func decodeZ85(text string) (data []byte, err error) {
	var value uint32
	for i := range len(text) {
		digit := strings.IndexByte(z85Digits, text[i])
		if digit < 0 || len(text)%5 != 0 {
			return nil, errors.New("a deletion vector's description is not in Z85")
		}
		if value = value*85 + uint32(digit); i%5 == 4 {
			data, value = binary.BigEndian.AppendUint32(data, value), 0
		}
	}
	return data, nil
}
