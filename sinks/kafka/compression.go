package kafka

import (
	"bytes"

	"github.com/klauspost/compress/snappy/xerial"
	"github.com/twmb/franz-go/pkg/kgo"
)

// codecs holds the client's option for each value of compression. One that the
// brokers are too old for gives way to none.
var codecs = map[string]kgo.Opt{
	"none":   kgo.ProducerBatchCompression(kgo.NoCompression()),
	"snappy": kgo.WithCompressor(framedSnappy{}),
	"lz4":    kgo.ProducerBatchCompression(kgo.Lz4Compression()),
	"gzip":   kgo.ProducerBatchCompression(kgo.GzipCompression()),
	"zstd":   kgo.ProducerBatchCompression(kgo.ZstdCompression(), kgo.NoCompression()),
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
