package broker

import (
	"bytes"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Under the race detector, this also shows that no two clients share an option.
func TestStreamsOfOneProcessCompressAsConfigured(t *testing.T) {
	t.Parallel()
	for name, want := range map[string]kgo.CompressionCodecType{
		"none": kgo.CodecNone, "gzip": kgo.CodecGzip, "snappy": kgo.CodecSnappy, "lz4": kgo.CodecLz4, "zstd": kgo.CodecZstd,
	} {
		var streams sync.WaitGroup
		for range 4 {
			streams.Go(func() {
				client, err := kgo.NewClient(Compression(name))
				if err != nil {
					t.Error(err)
					return
				}
				defer client.Close()
				got := kgo.CodecNone
				if compressor, _ := client.OptValue(kgo.WithCompressor).(kgo.Compressor); compressor != nil {
					_, got = compressor.Compress(new(bytes.Buffer), make([]byte, 1000))
				}
				if got != want {
					t.Errorf("%s compresses with codec %d, not %d", name, got, want)
				}
			})
		}
		streams.Wait()
	}
}
