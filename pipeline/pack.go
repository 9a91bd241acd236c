package pipeline

import "github.com/millrace-cdc/millrace/pipeline/change"

// This file lets destinations with a [change.Packer] compress their records while a
// part is encoded. A part then holds several times as many records.

// newPacker returns nil unless the sink reads Batch.Packs.
func newPacker(sink Sink) change.Packer {
	if packing, ok := sink.(interface{ NewPacker() change.Packer }); ok {
		return packing.NewPacker()
	}
	return nil
}

// pack offers the records encoded so far to the packers.
func (d *decoder) pack() {
	for i := range d.outlets {
		if o := &d.outlets[i]; o.packer != nil && o.packer.Pack(&d.part.out[i]) {
			o.length = 0
			d.part.weighPacks()
		}
	}
}

// seal completes the current part's packs.
func (d *decoder) seal() {
	for i := range d.outlets {
		if o := &d.outlets[i]; o.packer != nil {
			o.packer.Seal(&d.part.out[i])
		}
	}
	d.part.weighPacks()
}

// weighPacks caches the sizes of the packs, so that they are not computed for each row.
func (p *part) weighPacks() {
	p.packsFilled, p.packsHeld = 0, 0
	for i := range p.out {
		if pack := p.out[i].Pack; pack != nil {
			filled, held := pack.Size()
			p.packsFilled, p.packsHeld = p.packsFilled+filled, p.packsHeld+held
		}
	}
}

// runSize returns the cost at which the parser passes a run on. A packed run becomes a
// request to each broker, so it is made as large as a part.
func (c *conveyor) runSize() int {
	if c.packing.Load() {
		return c.partSize
	}
	return c.unit
}
