# What needs a Mac or the Android SDK. Everything else is in .ci/run.
name: Phones

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  ios:
    runs-on: macos-15
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
      - run: pip install . && brew install xcodegen
      - name: Export, judged by real Core ML on each compute unit
        run: cofida-mobile export --target coreml
      - run: cofida-mobile parity exported --kit kit
      - name: Hold the Core ML simulation against Core ML
        run: python .github/compare_coreml.py exported kit
      - name: Build the app, and run its parity test in a simulator
        working-directory: sample_app/ios
        run: |
          xcodegen
          phone=$(xcrun simctl list devices available --json |
            jq -r '[.devices[][] | select(.name | startswith("iPhone"))][0].udid')
          xcodebuild test -scheme LesionCheck -destination "id=$phone" \
            -resultBundlePath ../../parity.xcresult CODE_SIGNING_ALLOWED=NO
      - name: Judge the app's results
        run: |
          xcrun xcresulttool export attachments --path parity.xcresult --output-path attachments
          cofida-mobile parity exported --results "$(grep -l from_pixels attachments/*)"
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: coreml-parity
          path: |
            exported/**/*.html
            exported/**/parity.json
            exported/devices/verdict-*

  android:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
      - uses: actions/setup-java@v5
        with:
          distribution: temurin
          java-version: "17"
      - uses: gradle/actions/setup-gradle@v4
        with:
          gradle-version: "8.11.1"
      - run: pip install uv && uv pip install --system --no-cache ".[tflite]"
      - run: cofida-mobile export --target tflite && cofida-mobile parity exported --kit kit
      - name: Build the app and its parity test
        run: gradle -p sample_app/android assembleDebug assembleDebugAndroidTest
