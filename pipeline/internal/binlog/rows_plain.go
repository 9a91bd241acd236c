package binlog

// Images returns the last and by far largest part of what AppendPlain appends.
func (r *Rows) Images() []byte { return r.images }

// WithoutImages returns rows for which AppendPlain appends only the part before Images.
func (r *Rows) WithoutImages() *Rows {
	rest := *r
	rest.images = nil
	return &rest
}
