"""The qMRML widgets that the panel uses."""

from PySide6 import QtCore, QtGui, QtWidgets

from .python_qt import swallowing


class qMRMLNodeComboBox(QtWidgets.QWidget):
    """Like the real one, it selects the first node that appears unless it may be empty, and skips hidden nodes."""

    currentNodeChanged = QtCore.Signal(object)

    def __init__(self, parent=None):
        super().__init__(parent)
        self._scene, self._current = None, ""
        self._box = QtWidgets.QComboBox()
        self._box.activated.connect(lambda index: self._select(self._box.itemData(index)))
        layout = QtWidgets.QHBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(self._box)

    currentNodeID = QtCore.Property(str, lambda self: self._current)

    def setMRMLScene(self, scene):
        self._scene = scene
        for event in (scene.NodeAddedEvent, scene.NodeRemovedEvent, scene.EndBatchProcessEvent):
            scene.AddObserver(event, swallowing(lambda *_: self._refresh()))
        self._refresh()

    def currentNode(self):
        return self._scene.GetNodeByID(self._current) if self._current else None

    def setCurrentNode(self, node):
        self._select(node.GetID() if node else "")

    def _refresh(self):
        nodes = [node for node in self._scene.GetNodes() if node.GetClassName() in self.property("nodeTypes")]
        nodes = [node for node in nodes if not node.GetHideFromEditors()]
        self._box.clear()
        if self.property("noneEnabled"):
            self._box.addItem("None", "")
        for node in nodes:
            self._box.addItem(node.GetName(), node.GetID())
        known = [self._box.itemData(index) for index in range(self._box.count())]
        self._select(self._current if self._current in known else next(iter(known), ""))

    def _select(self, node_id):
        self._box.setCurrentIndex(self._box.findData(node_id))
        if node_id != self._current:
            self._current = node_id
            self.currentNodeChanged.emit(self.currentNode())


class qMRMLTableView(QtWidgets.QTableView):
    def setMRMLScene(self, scene):
        self.verticalHeader().hide()
        self.verticalHeader().setDefaultSectionSize(21)

    def setMRMLTableNode(self, node):
        model = QtGui.QStandardItemModel(self)
        if node is not None:
            columns = range(node.GetNumberOfColumns())
            model.setHorizontalHeaderLabels([node.GetColumnName(column) for column in columns])
            for row in range(node.GetNumberOfRows()):
                model.appendRow([QtGui.QStandardItem(node.GetCellText(row, column)) for column in columns])
        self.setModel(model)
        self.resizeColumnsToContents()
