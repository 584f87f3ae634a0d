// Package display turns Go values into MIME bundles for a notebook.
//
// Every bundle that gox makes has a "text/plain" form, which is what the
// terminal and scripts show.
package display

// MIMEMap holds one representation of a value for each MIME type.
type MIMEMap = map[string]any

// Data is a MIME bundle, as in Jupyter's display_data message. It is an alias
// of an unnamed struct, so a library can return one without importing gox.
type Data = struct {
	Data      MIMEMap
	Metadata  MIMEMap
	Transient MIMEMap
}

// MIMETypeText is the representation that every front end can show.
const MIMETypeText = "text/plain"
