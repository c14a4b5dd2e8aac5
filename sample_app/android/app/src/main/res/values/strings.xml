<?xml version="1.0" encoding="utf-8"?>
<resources>
    <string name="app_name">Lesion check</string>
    <string name="notice">This is not a diagnosis. It looks only for %1$s, and can miss it. No other disease is flagged.</string>
    <string name="unverified">This model\'s threshold was not verified on photos like these.</string>
    <string name="take">Take a photo</string>
    <string name="pick">Pick a photo</string>
    <string name="your_photo">Your photo</string>
    <string name="flagged">Flagged. Have a doctor look at it.</string>
    <string name="not_flagged">Not flagged. That does not mean it is harmless.</string>
    <string name="unchecked">This model cannot tell a bad photo from a good one.</string>
    <string name="figures">%1$.2f%% %2$s, against a threshold of %3$.2f%%. It took %4$d ms.</string>
    <string name="retake">Please retake this photo. %1$s If it keeps asking, have a doctor look at the spot.</string>
    <string name="no_lesion">No spot was found.</string>
    <string name="too_far">The spot is too far away.</string>
    <string name="blurred">It looks blurred.</string>
    <string name="glare">There is glare on the spot.</string>
    <string name="too_dark">It is too dark.</string>
</resources>
