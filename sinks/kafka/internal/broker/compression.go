package broker

import (
	"bytes"
	"cmp"
	"runtime"
	"slices"
	"sync"

	"github.com/klauspost/compress/snappy/xerial"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
	"github.com/twmb/franz-go/pkg/kgo"
)

// HugeRecord is a size that a record batch reaches only with a single record.
const HugeRecord = 8 << 20

// Compression returns the client's option for a codec.
func Compression(codec string) kgo.Opt {
	if compressor := NewCompressor(codec); compressor != nil {
		return kgo.WithCompressor(sparing{compressor})
	}
	return kgo.ProducerBatchCompression(kgo.NoCompression())
}

// NewCompressor returns nil for no compression. If the brokers are too old for the
// codec, batches are not compressed.
func NewCompressor(codec string) kgo.Compressor {
	switch codec {
	case "snappy":
		return framedSnappy{}
	case "lz4":
		return smallBlockLZ4{}
	case "gzip":
		compressor, _ := kgo.DefaultCompressor(kgo.GzipCompression()) // fails only for an unknown codec
		return compressor
	case "zstd":
		return newBoundedZstd()
	}
	return nil
}

// TooCostlyToCopy reports whether data is huge, and samples of it do not shrink to half.
// It is then sent uncompressed, which avoids a copy of nearly the same size. c may be
// nil.
func TooCostlyToCopy(data []byte, c kgo.Compressor) bool {
	const samples, sampleSize = 16, 64 << 10
	if len(data) < HugeRecord || c == nil {
		return len(data) >= HugeRecord
	}
	var scratch bytes.Buffer
	total := 0
	for i := range samples {
		scratch.Reset()
		compressed, _ := c.Compress(&scratch, data[i*(len(data)/samples):][:sampleSize])
		total += len(compressed)
	}
	return total > samples*sampleSize/2
}

// sparing leaves a batch uncompressed if it is TooCostlyToCopy.
type sparing struct{ codec kgo.Compressor }

// Compress implements kgo.Compressor.
func (s sparing) Compress(dst *bytes.Buffer, src []byte, flags ...kgo.CompressFlag) ([]byte, kgo.CompressionCodecType) {
	if TooCostlyToCopy(src, s.codec) {
		return src, kgo.CodecNone
	}
	return s.codec.Compress(dst, src, flags...)
}

// framedSnappy writes blocks of 32 KiB, as the Java client does. franz-go's snappy
// writes a batch as one block. A broker must decompress such a block whole to validate
// it, which costs it a third more CPU.
type framedSnappy struct{}

// Compress implements kgo.Compressor.
func (framedSnappy) Compress(dst *bytes.Buffer, src []byte, _ ...kgo.CompressFlag) ([]byte, kgo.CompressionCodecType) {
	const headers = 128 // plus 1/512 of the size, this exceeds the growth of incompressible data
	dst.Grow(len(src) + len(src)/512 + headers)
	return xerial.Encode(dst.AvailableBuffer(), src), kgo.CodecSnappy
}

// smallBlockLZ4 writes blocks of 64 KiB, as the Java client does. franz-go's lz4
// allocates two buffers of 4 MiB for each goroutine that compresses.
type smallBlockLZ4 struct{}

var lz4Writers = sync.Pool{New: func() any { return lz4.NewWriter(nil) }}

// Compress implements kgo.Compressor.
func (smallBlockLZ4) Compress(dst *bytes.Buffer, src []byte, _ ...kgo.CompressFlag) ([]byte, kgo.CompressionCodecType) {
	w := lz4Writers.Get().(*lz4.Writer)
	defer lz4Writers.Put(w)
	defer w.Reset(nil) // or the pool would keep dst alive
	w.Reset(dst)
	unset := w.Apply(lz4.BlockSizeOption(lz4.Block64Kb))
	_, err := w.Write(src)
	if cmp.Or(unset, err, w.Close()) != nil {
		return nil, kgo.CodecError
	}
	return dst.Bytes(), kgo.CodecLz4
}

// boundedZstd compresses a few batches at a time. franz-go's zstd keeps an encoder of
// some megabytes for each goroutine that compresses.
type boundedZstd struct{ encoder *zstd.Encoder }

func newBoundedZstd() boundedZstd {
	const encoders, window = 8, 64 << 10
	encoder, _ := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(min(encoders, runtime.GOMAXPROCS(0))),
		zstd.WithWindowSize(window), zstd.WithLowerEncoderMem(true)) // fails only for an invalid option
	return boundedZstd{encoder}
}

// Compress implements kgo.Compressor.
func (z boundedZstd) Compress(dst *bytes.Buffer, src []byte, flags ...kgo.CompressFlag) ([]byte, kgo.CompressionCodecType) {
	if slices.Contains(flags, kgo.CompressDisableZstd) {
		return src, kgo.CodecNone
	}
	dst.Grow(z.encoder.MaxEncodedSize(len(src)))
	return z.encoder.EncodeAll(src, dst.AvailableBuffer()), kgo.CodecZstd
}
