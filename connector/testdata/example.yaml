name: shop
source:
  url: file://../cmd/millrace/internal/demo/binlog # recorded from MySQL 8.4
  start: earliest
  tables: shop.orders
sinks:
  - type: ledger
    file: ledger.json
    column: total
