package broker

import (
	"bytes"

	"github.com/klauspost/compress/snappy/xerial"
	"github.com/twmb/franz-go/pkg/kgo"
)

// Compression returns the client's option for a codec. One that the brokers are too
// old for gives way to none. The client writes to the option, so each needs its own.
func Compression(codec string) kgo.Opt {
	switch codec {
	case "snappy":
		return kgo.WithCompressor(framedSnappy{})
	case "lz4":
		return kgo.ProducerBatchCompression(kgo.Lz4Compression())
	case "gzip":
		return kgo.ProducerBatchCompression(kgo.GzipCompression())
	case "zstd":
		return kgo.ProducerBatchCompression(kgo.ZstdCompression(), kgo.NoCompression())
	}
	return kgo.ProducerBatchCompression(kgo.NoCompression())
}

// framedSnappy writes blocks of 32 KiB, as the Java client does. The client's own
// snappy writes a batch as one block, which a broker must inflate as a whole to
// check it, at a third more of its CPU.
type framedSnappy struct{}

// Compress implements kgo.Compressor.
func (framedSnappy) Compress(dst *bytes.Buffer, src []byte, _ ...kgo.CompressFlag) ([]byte, kgo.CompressionCodecType) {
	const headers = 128 // with 1/512, more than data that does not shrink can gain
	dst.Grow(len(src) + len(src)/512 + headers)
	return xerial.Encode(dst.AvailableBuffer(), src), kgo.CodecSnappy
}
