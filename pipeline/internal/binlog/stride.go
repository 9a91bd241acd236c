package binlog

import "encoding/binary"

// A stride is a series of fixed-size columns, optionally followed by one with a length
// prefix. An image with every column and no NULL is skipped stride by stride, which takes
// far fewer steps than column by column.
type stride struct{ fixed, prefix int }

func stridesOf(fields []field) []stride {
	strides := make([]stride, 1)
	for i := range fields {
		last := &strides[len(strides)-1]
		if f := &fields[i]; f.prefix == 0 {
			last.fixed += f.size
		} else {
			last.prefix = int(f.prefix)
			strides = append(strides, stride{})
		}
	}
	return strides
}

// fullImageSize returns the size of the image that data begins with, which has every column.
// It returns 0 if the image has a NULL or is truncated.
func (l *Layout) fullImageSize(data []byte) int {
	at := bitmapSize(len(l.fields))
	if at > len(data) || bitmap(data).count(len(l.fields)) > 0 {
		return 0
	}
	for _, s := range l.strides {
		start := at + s.fixed
		at = start + s.prefix
		switch {
		case at > len(data):
			return 0
		case s.prefix == 1:
			at += int(data[start])
		case s.prefix == 2:
			at += int(binary.LittleEndian.Uint16(data[start:]))
		case s.prefix > 2:
			at += int(min(littleEndian(data[start:at]), uint64(len(data))))
		}
	}
	return at // the last stride has no prefix, so it has been checked
}
