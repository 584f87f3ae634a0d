//go:build !windows && !plan9

package bind

import _ "github.com/goplus/ixgo/pkg/log/syslog"
