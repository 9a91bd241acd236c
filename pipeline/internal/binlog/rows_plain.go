package binlog

// Images returns what AppendPlain appends last, which is nearly all.
func (r *Rows) Images() []byte { return r.images }

// WithoutImages returns rows of which AppendPlain appends all that precedes Images.
func (r *Rows) WithoutImages() *Rows {
	rest := *r
	rest.images = nil
	return &rest
}
