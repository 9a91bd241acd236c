module github.com/millrace-cdc/millrace

go 1.26.8
