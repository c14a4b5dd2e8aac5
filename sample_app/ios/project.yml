# `xcodegen` turns this into LesionCheck.xcodeproj.
name: LesionCheck
options:
  bundleIdPrefix: org.example.cofida
  deploymentTarget:
    iOS: "17.4" # MLComputePlan; the model itself needs 17.0
settings:
  base:
    EXPORT_DIR: $(SRCROOT)/../../exported
    KIT_DIR: $(SRCROOT)/../../kit
    SWIFT_VERSION: "5.0"
    GENERATE_INFOPLIST_FILE: true
    MARKETING_VERSION: "1.0"
    CURRENT_PROJECT_VERSION: "1"
    ENABLE_USER_SCRIPT_SANDBOXING: false # the scripts below read from outside the project
  configs:
    Debug:
      SWIFT_OPTIMIZATION_LEVEL: -O # unoptimised, the resize takes seconds
packages:
  Cofida:
    path: Cofida
targets:
  LesionCheck:
    type: application
    platform: iOS
    sources: [App]
    dependencies:
      - package: Cofida
    settings:
      base:
        ASSETCATALOG_COMPILER_APPICON_NAME: ""
        INFOPLIST_KEY_CFBundleDisplayName: Lesion check
        INFOPLIST_KEY_NSCameraUsageDescription: To photograph a spot on the skin. The photo stays on this device.
        INFOPLIST_KEY_UIApplicationSceneManifest_Generation: true
        INFOPLIST_KEY_UILaunchScreen_Generation: true
    postCompileScripts:
      # Once, at build time. A model that is compiled at each start loses Core ML's cache.
      - name: Compile the model
        script: xcrun coremlcompiler compile "$EXPORT_DIR/model.mlpackage" "$(dirname "$SCRIPT_OUTPUT_FILE_0")"
        outputFiles: ["$(TARGET_BUILD_DIR)/$(UNLOCALIZED_RESOURCES_FOLDER_PATH)/model.mlmodelc"]
        basedOnDependencyAnalysis: false
    scheme:
      testTargets: [ParityTests]
  ParityTests:
    type: bundle.unit-test
    platform: iOS
    sources: [Tests]
    dependencies:
      - target: LesionCheck
      - package: Cofida
        link: false # the app links it
    postCompileScripts:
      - name: Copy the package that the app's model was compiled from, for its hash
        script: rsync -a --delete "$EXPORT_DIR/model.mlpackage/" "$SCRIPT_OUTPUT_FILE_0"
        outputFiles: ["$(TARGET_BUILD_DIR)/$(UNLOCALIZED_RESOURCES_FOLDER_PATH)/model.mlpackage"]
        basedOnDependencyAnalysis: false
      - name: Copy the kit
        script: rsync -a --delete "$KIT_DIR/" "$SCRIPT_OUTPUT_FILE_0"
        outputFiles: ["$(TARGET_BUILD_DIR)/$(UNLOCALIZED_RESOURCES_FOLDER_PATH)/kit"]
        basedOnDependencyAnalysis: false
