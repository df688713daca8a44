version: v2
clean: true
plugins:
  - local: protoc-gen-ts_proto
    out: src/generated
    opt:
      - onlyTypes=true
      - forceLong=number
      - useJsonName=true
      - useOptionals=messages
      - importSuffix=.js
      - annotateFilesWithVersion=false
      - exportCommonSymbols=false
